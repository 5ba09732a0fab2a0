"""What the advice of every format shares. Each format's own is in its folder."""
