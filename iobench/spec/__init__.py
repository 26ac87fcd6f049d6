"""What the user asked for: options as they are typed, and the frozen Spec made of them."""
