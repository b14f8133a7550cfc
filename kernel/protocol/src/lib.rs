//! The types that Papr's kernel, hosts and plugins exchange.
