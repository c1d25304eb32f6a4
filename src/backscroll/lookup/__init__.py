"""Finding a stored source, person or item from what somebody wrote: a name, a ref or a link."""
