"""What every page shares: the server, its secret links, and drawing solutions."""
