"""What jobs do. A module a stage, since a stage is redone when its module changes."""
