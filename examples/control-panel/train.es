La máquina está lista.
La máquina está parada.
La máquina está en marcha.
El motor está en marcha.
La bomba está parada.
El ventilador está en marcha.
La cinta transportadora está parada.
El compresor está en marcha.
El husillo está parado.
La cinta transportadora está en marcha.
Arranque la bomba.
Arranque el motor.
Arranque la cinta transportadora.
Arranque el compresor.
Detenga la máquina.
Detenga el husillo.
Detenga el ventilador.
Detenga la cinta transportadora antes de limpiarla.
Detenga la bomba y cierre la válvula.
No arranque la máquina con el resguardo abierto.
Pulse el botón verde.
Pulse el botón rojo para detener el ciclo.
Pulse el botón de arranque.
Pulse el botón de parada.
Pulse el botón de rearme.
Pulse cualquier tecla para continuar.
Pulse la parada de emergencia.
Pulse el botón azul para confirmar la alarma.
Pulse dos veces para cancelar.
Mantenga pulsado el botón durante 3 segundos.
Mantenga pulsado el botón de rearme.
Suelte el botón.
Suelte la parada de emergencia.
La parada de emergencia está activada.
Parada de emergencia en la línea 2.
El resguardo está abierto.
El resguardo está cerrado.
Cierre el resguardo.
Cierre el resguardo para continuar.
No abra el resguardo durante el ciclo.
No retire el resguardo.
La puerta de seguridad está abierta.
Cierre la puerta de seguridad.
La puerta de seguridad está bloqueada.
Compruebe el interruptor de seguridad.
Abra la válvula de entrada.
Cierre la válvula de salida.
Abra la válvula de desagüe.
La válvula de entrada está cerrada.
La válvula de salida está abierta.
La válvula 4 no responde.
La válvula está atascada.
Abra la válvula despacio.
Sustituya la válvula de seguridad.
Compruebe la válvula de aire.
La presión es demasiado alta.
La presión de aire es demasiado baja.
La presión de aceite es normal.
Compruebe la presión de aire.
Reduzca la presión.
Aumente la presión a 6 bar.
La presión del depósito es de 4 bar.
No hay presión en el circuito.
Libere la presión antes de abrir el depósito.
Presión de agua baja.
La temperatura del motor es demasiado alta.
La temperatura del horno es demasiado baja.
La temperatura del aceite es normal.
Compruebe la temperatura del refrigerante.
Ajuste la temperatura a 180 grados.
Reduzca la temperatura del horno.
Espere a que se enfríe el motor.
Espere a que se enfríe el horno.
El horno se está calentando.
Temperatura alta en el armario eléctrico.
El nivel de aceite es bajo.
El nivel de refrigerante es demasiado bajo.
El nivel de agua es demasiado alto.
Compruebe el nivel de aceite.
Compruebe el nivel del depósito.
Añada refrigerante.
Añada aceite hasta la marca.
El depósito de tinta está vacío.
El depósito de agua está lleno.
El depósito de refrigerante está casi vacío.
Llene el depósito de aceite.
Vacíe el depósito antes de limpiarlo.
La tolva está vacía.
La tolva está casi llena.
Llene la tolva.
Limpie la tolva cada semana.
No meta las manos en la tolva.
El filtro está obstruido.
El filtro de aire está sucio.
Sustituya el filtro de aceite.
Limpie el filtro de agua.
Sustituya el filtro cada 500 horas.
La boquilla está obstruida.
Limpie la boquilla.
Sustituya la boquilla.
No toque la boquilla caliente.
La manguera está dañada.
Conecte la manguera de aire.
Desconecte la manguera de agua.
Hay una fuga en la manguera.
Hay una fuga de aceite.
Se ha detectado una fuga de aire.
Se ha detectado una fuga en el depósito.
Se ha detectado un atasco.
Se ha detectado un fallo en el motor.
Se ha detectado metal en el producto.
Hay un atasco en la cinta transportadora.
Elimine el atasco y pulse el botón de rearme.
Atasco en la salida.
La cinta transportadora está atascada.
El rodillo está atascado.
Limpie los rodillos.
No toque los rodillos.
Sustituya el rodillo superior.
El rodillo inferior está desgastado.
La correa está floja.
La correa está desgastada.
Sustituya la correa del ventilador.
Compruebe la tensión de la correa.
La cuchilla está desgastada.
Sustituya la cuchilla.
No toque la cuchilla.
Use guantes para cambiar la cuchilla.
El rodamiento está dañado.
Engrase los rodamientos.
Engrase la cadena cada 200 horas.
La temperatura del rodamiento es alta.
Apriete los tornillos.
Afloje el tornillo de ajuste.
Apriete la tuerca del husillo.
El sensor no responde.
El sensor de presión está desconectado.
El sensor de nivel está sucio.
Limpie el sensor.
Calibre el sensor de temperatura.
Compruebe el cable del sensor.
Sustituya el sensor 7.
Fallo del sensor de temperatura.
Fallo del motor.
Fallo de la bomba de aceite.
Fallo del ventilador.
Fallo del variador.
Fallo de comunicación.
Fallo en el eje 3.
El variador no responde.
Reinicie el variador.
El variador está listo.
El controlador no responde.
Reinicie el controlador.
Reinicie la máquina para aplicar los cambios.
La bomba no arranca.
El compresor no arranca.
La bomba de refrigerante está en marcha.
No arranque la bomba sin agua.
Compruebe la bomba de agua.
Sobrecarga del motor.
Sobrecarga de la bomba.
Sobrecarga del husillo.
Reduzca la carga.
La carga es demasiado pesada.
Reduzca la velocidad del husillo.
Aumente la velocidad de la cinta transportadora.
La velocidad del ventilador es demasiado baja.
Ajuste la velocidad a 1200 rpm.
Velocidad máxima alcanzada.
Temperatura máxima alcanzada.
El caudal es demasiado bajo.
Aumente el caudal de agua.
Compruebe el caudal de la bomba.
La tensión es demasiado baja.
Compruebe la tensión de entrada.
La corriente del motor es demasiado alta.
Desconecte la alimentación.
Desconecte la alimentación antes de abrir el armario.
Conecte la alimentación.
Compruebe la fuente de alimentación.
Fallo de la fuente de alimentación.
El fusible está fundido.
Sustituya el fusible 12.
Compruebe los fusibles.
La batería está baja.
Sustituya la batería del controlador.
Apague el interruptor principal.
Encienda el interruptor principal.
No apague la máquina.
Cierre el armario eléctrico.
El cable de red está desconectado.
Se ha perdido la conexión con el controlador.
Compruebe la conexión de red.
Seleccione el modo manual.
Seleccione el modo automático.
El modo manual está activado.
La máquina está en modo automático.
Cambie al modo de mantenimiento.
Esta función no está disponible en modo manual.
Seleccione un programa.
Seleccione una receta.
Seleccione el idioma.
La receta se ha guardado.
El programa se ha cargado.
Los ajustes se han guardado.
No se ha podido cargar la receta.
No se ha podido guardar el programa.
¿Desea guardar los cambios?
¿Desea borrar la receta?
¿Desea detener el ciclo?
¿Desea reiniciar el contador?
¿Desea continuar?
Compruebe los ajustes.
Introduzca la contraseña.
Introduzca el número de lote.
Introduzca su nombre de usuario.
Introduzca un valor entre 10 y 90.
Introduzca el número de piezas.
La contraseña es incorrecta.
El valor está fuera de rango.
La presión está fuera de rango.
El peso está fuera de rango.
Acceso denegado.
El ciclo ha terminado.
El lote ha terminado.
La limpieza ha terminado.
El ciclo se ha interrumpido.
Inicie un ciclo nuevo.
Inicie el ciclo de limpieza.
Ciclo en curso.
Calibración en curso.
Limpieza en curso.
Actualización en curso.
Espere a que termine el ciclo.
Espere a que se detenga el husillo.
Espere 30 segundos.
Espere a que se llene el depósito.
Quedan 15 minutos.
Quedan 40 piezas.
La calibración ha fallado.
La actualización ha fallado.
Calibre la báscula.
Retire el producto de la báscula.
Coloque la caja en la báscula.
Retire la pieza.
Retire la pieza defectuosa.
Coloque una pieza nueva.
La pieza no está en posición.
Coloque la pieza en la bandeja.
La bandeja está llena.
Vacíe la bandeja de salida.
Retire la bandeja.
El palé está lleno.
Retire el palé.
Coloque un palé vacío.
El palé no está en posición.
Retire la herramienta del husillo.
La herramienta está rota.
La herramienta 5 está desgastada.
Cambie la herramienta.
La pinza está abierta.
Cierre la pinza.
La pinza no responde.
El robot está en la posición inicial.
Mueva el eje a la posición inicial.
Mueva el robot despacio.
El eje 2 ha alcanzado el límite.
El eje está bloqueado.
No quedan etiquetas.
Cargue un rollo de etiquetas nuevo.
La impresora no tiene tinta.
La impresora no responde.
No se ha podido leer la etiqueta.
Escanee el código de barras.
No se ha podido leer el código de barras.
Hay una alarma activa.
No hay alarmas activas.
Confirme la alarma.
Confirme todas las alarmas antes de arrancar.
Alarma de presión alta.
Alarma de nivel bajo.
Consulte el historial de alarmas.
Consulte el manual.
Se requiere mantenimiento.
Se requiere calibración.
Se requiere una contraseña.
El próximo mantenimiento es en 48 horas.
Llame al servicio técnico.
Si el fallo continúa, llame al servicio técnico.
Si la alarma continúa, detenga la máquina.
Avise al supervisor.
Avise al operador de la línea 3.
Use gafas de seguridad.
Peligro: alta tensión.
Peligro: piezas en movimiento.
Atención: superficie caliente.
Atención: la máquina puede arrancar sola.
Manténgase alejado del robot.
Mantenga las manos lejos de la cuchilla.
Salga de la zona de trabajo.
