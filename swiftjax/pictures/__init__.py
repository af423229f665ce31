"""Trees as SVG, and a page that holds them."""
