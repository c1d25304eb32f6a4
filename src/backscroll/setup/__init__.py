"""Getting started and staying well: `init`, `rotate-token` and `doctor`."""
