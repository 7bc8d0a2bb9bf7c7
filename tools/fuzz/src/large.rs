//! Very large functions.
