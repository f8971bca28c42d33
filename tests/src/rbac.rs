//! Which of the shipped permissions the tests needed.
