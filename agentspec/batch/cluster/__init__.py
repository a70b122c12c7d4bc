"""Running rows on Ray. The driver still hands out every row, keeps the pace and writes the results."""
