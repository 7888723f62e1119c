package shop;

import org.springframework.http.MediaType;
import org.springframework.http.ResponseEntity;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RestController;

@RestController
class ProductController {
  private final Catalog catalog;

  ProductController(Catalog catalog) {
    this.catalog = catalog;
  }

  @GetMapping(path = "/products/{id}", produces = MediaType.APPLICATION_JSON_VALUE)
  ResponseEntity<String> product(@PathVariable long id) throws InterruptedException {
    return ResponseEntity.of(catalog.product(id));
  }
}
