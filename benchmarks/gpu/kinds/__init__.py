"""More kinds of kernel, each beside its workload. `KINDS` gives each a size for timing, and one for checking."""
