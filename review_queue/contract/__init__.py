"""What the queue and the plugin both rely on. Nothing here touches a database."""
