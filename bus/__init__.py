"""What the processes say to each other, and how it gets there. Imports no sibling package."""

VERSION = "0.1.0"
