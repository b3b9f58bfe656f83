//! The smallest graphs that show faults which random ones found.
