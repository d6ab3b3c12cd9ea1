"""How many optima a matrix has. `count.py` joins the steps, and `layered.py` is the method."""
