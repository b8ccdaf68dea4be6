"""The age model of "Overcoming Occlusions in the Wild: A Multi-Task Age Head Approach to Age Estimation"."""
