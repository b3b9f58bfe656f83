//! The layers of neural networks, on values worked out by hand.

mod attention;
mod images;
mod layer;
mod rows;
mod sequences;
