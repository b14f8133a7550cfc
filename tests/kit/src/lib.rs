//! A scripted model server, and a harness that runs the real programs against it.
