"""The Implicit Shape Model of Leibe, Leonardis and Schiele: parts vote for their object."""
