"""Items' final labels: how they are reached, and how platforms hear of them."""
