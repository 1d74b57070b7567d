"""How the code runs, apart from what it computes.

jit       compiling and caching kernels
simd      short vectors for them
threads   sharing their work
deadline  ending a search on time
extras    libraries that are imported only when needed
"""
