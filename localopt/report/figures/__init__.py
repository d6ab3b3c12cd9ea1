"""The figures. Only this package loads Matplotlib."""
