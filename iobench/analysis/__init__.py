"""Every judgement that iobench makes, as pure functions of results."""
