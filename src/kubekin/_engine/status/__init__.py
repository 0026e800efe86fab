"""Status that a controller claims: on its subjects, and on objects that it borrows."""
