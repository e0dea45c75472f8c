//! Reads what a run sends and receives: names, hellos and database statements.
