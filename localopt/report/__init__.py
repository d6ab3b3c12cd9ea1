"""What people read: pages, figures, exports and terminal text, all made from tables."""
