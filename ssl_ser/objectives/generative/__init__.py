"""Autoencoders and a GAN around the projection that makes the embedding. Only training uses their other parts."""
