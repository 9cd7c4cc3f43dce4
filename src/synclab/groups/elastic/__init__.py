"""The replica group that goes on when a node is lost, and takes in nodes that come."""
