//! Turns a plugin's component into machine code and reads what it offers.
