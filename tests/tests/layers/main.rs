//! The layers of neural networks, on values worked out by hand.

mod attention;
mod cache;
mod images;
mod layer;
mod rows;
mod sequences;
