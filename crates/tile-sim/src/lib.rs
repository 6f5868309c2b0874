//! A strict simulator of PTX.
