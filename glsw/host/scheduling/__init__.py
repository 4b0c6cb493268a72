"""Work cut to fit: a database to the memory, and a job to the frame budget."""
