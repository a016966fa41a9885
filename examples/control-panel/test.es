Compruebe el nivel de refrigerante.
La presión de aceite es demasiado alta.
Detenga la bomba antes de abrir el resguardo.
Sustituya el filtro de aire.
Se ha detectado un atasco en la tolva.
Pulse el botón de rearme para continuar.
La válvula de salida no responde.
Retire la pieza de la cinta transportadora.
La temperatura está fuera de rango.
Reduzca la velocidad del motor.
Hay una fuga en la bomba de agua.
No se ha podido guardar la receta.
