"""The HTML report. Sections convert stored results to blocks, and templates render the blocks."""
