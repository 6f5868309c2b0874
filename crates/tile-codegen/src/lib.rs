//! Turns tile IR into GPU code.
