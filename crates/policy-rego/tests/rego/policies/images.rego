package lib.images

registry(image) = parts[0] {
	parts := split(image, "/")
	count(parts) > 1
}

count_of = count(input.review.object.spec.containers)
