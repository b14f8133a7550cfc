//! The native services behind the plugin API's imports.
