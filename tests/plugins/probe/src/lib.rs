//! Does whatever a test tells it to, well or badly.
