//! The bundled plugins, built from source and embedded.
