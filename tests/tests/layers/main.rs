//! The layers of neural networks, on values worked out by hand.

mod attention;
mod cache;
mod experts;
mod fourier;
mod images;
mod layer;
mod retired;
mod rows;
mod sequences;
mod stateful;
mod transposed;
mod window;
