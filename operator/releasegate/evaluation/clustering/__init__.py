"""The clustering suite, with one module per gate."""
