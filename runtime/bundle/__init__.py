"""The files of a bundle: its manifest, graphs, shortlist and samples, and how they are stored."""
