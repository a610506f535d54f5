//! Whether an object is in use: what names it, and so would break without it.
