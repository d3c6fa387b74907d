"""`retrain`: fitting a bundle again with newer data, and telling whether that helped."""
