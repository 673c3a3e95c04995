"""From Okabe and Ito's palette, which survives colour blindness."""

BLUE = "#0072B2"
VERMILION = "#D55E00"
GREY = "#8a8f98"
PEER_COLOURS = ("#E69F00", "#009E73", "#CC79A7")
