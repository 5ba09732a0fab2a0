"""One user on one machine: hits, large trees and the matrix."""
