"""From a result to the terminal, JSON, Markdown and HTML, with one set of sentences."""
