"""The plots and the PDF and PNG drawings. This is the only package that loads Matplotlib."""
