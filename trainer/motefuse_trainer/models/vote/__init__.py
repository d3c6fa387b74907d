"""One-bit rules and a hard fusion rule, designed together by Gauss-Seidel search."""
