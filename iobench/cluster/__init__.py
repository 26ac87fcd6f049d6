"""Starts nodes, carries calls between them and notices when one is lost, whatever they measure."""
