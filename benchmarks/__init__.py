"""Our estimators beside their peers: speed, memory and accuracy."""
