"""One program to a file, in C++, Python or JavaScript. Each prints its series as JSON lines."""
