"""What a result shows in a notebook."""

import html


class Summarised:
    """Shows the ``repr`` with its first line as a heading. Users' labels stay text."""

    __slots__ = ()

    def _repr_html_(self) -> str:
        heading, newline, body = html.escape(repr(self)).partition("\n")
        # MathJax skips <pre>, so a $ in a label starts no formula.
        return f"<pre><strong>{heading}</strong>{newline}{body}</pre>"
