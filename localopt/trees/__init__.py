"""The maths on one matrix. It knows nothing of files, configs or clusters."""
